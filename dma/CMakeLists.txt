pallas_sim_folder(dma USES sim memory semaphores)
