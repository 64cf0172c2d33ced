pallas_sim_folder(traces USES sim memory semaphores dma
                  LINKS absl::node_hash_map nlohmann_json::nlohmann_json protozero)

# The page's scripts are joined in this order, and share one scope.
set(web_files page.html theme.css layout.css words.js events.js rows.js folding.js flows.js
              shares.js view.js paint_rows.js paint.js timeline.js input.js search.js details.js
              source.js summary.js program.js witness.js findings.js deadlock.js links.js main.js)
list(TRANSFORM web_files PREPEND page/web/)
pallas_sim_embed(pallas_sim_traces traces/web_files.h WebFiles FILES ${web_files})
