pallas_sim_folder(runtime USES programs checks traces)
