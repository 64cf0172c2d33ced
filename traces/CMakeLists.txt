pallas_sim_folder(traces USES sim memory semaphores dma
                  LINKS absl::node_hash_map nlohmann_json::nlohmann_json protozero)

# The page's scripts are joined in this order, and share one scope.
set(web_files page.html)
list(TRANSFORM web_files PREPEND page/web/)
pallas_sim_embed(pallas_sim_traces traces/web_files.h WebFiles FILES ${web_files})
