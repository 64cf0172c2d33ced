pallas_sim_folder(memory USES sim)
