pallas_sim_folder(host LINKS absl::statusor absl::strings absl::str_format absl::flat_hash_map
                             absl::flat_hash_set absl::node_hash_set absl::inlined_vector
                             absl::function_ref Boost::headers Threads::Threads)
