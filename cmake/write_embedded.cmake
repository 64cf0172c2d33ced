# Run at build time by pallas_sim_embed. Every byte is escaped, so a file may hold anything.
set(entries "")
foreach(file IN LISTS FILES)
  cmake_path(GET file FILENAME name)
  file(READ "${file}" hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND entries "    {\"${name}\", \"${escaped}\"sv},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"${HEADER}\"

namespace pallas_sim {

std::span<const EmbeddedFile> ${FUNCTION}() {
  using std::operator\"\"sv;
  static constexpr EmbeddedFile kFiles[] = {
${entries}  };
  return kFiles;
}

}  // namespace pallas_sim
")
