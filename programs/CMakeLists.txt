pallas_sim_folder(programs USES sim memory semaphores dma LINKS hwy::hwy)
