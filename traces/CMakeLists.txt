pallas_sim_folder(traces USES sim memory semaphores dma LINKS nlohmann_json::nlohmann_json)
