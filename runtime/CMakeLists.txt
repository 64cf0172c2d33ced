pallas_sim_folder(runtime USES programs checks traces)

# The report has its own kind of JSON and its own way to count things, under the usual names.
file(GLOB report_sources CONFIGURE_DEPENDS report/*.cc)
set_source_files_properties(${report_sources} PROPERTIES UNITY_GROUP report)
