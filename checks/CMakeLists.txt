pallas_sim_folder(checks USES sim memory semaphores dma LINKS nlohmann_json::nlohmann_json)
