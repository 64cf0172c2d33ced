pallas_sim_folder(semaphores USES sim)
