# cmake -DOUTPUT=page.cc -DFILES=a;b -P embed.cmake writes the definition of PageFiles.
set(entries "")
foreach(file IN LISTS FILES)
  cmake_path(GET file FILENAME name)
  file(READ ${file} content)
  string(APPEND entries "{\"${name}\", R\"embedded(${content})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"node/server/http/page.h\"
std::span<const chord::http::PageFile> chord::http::PageFiles() {
  static constexpr PageFile kFiles[] = {${entries}};
  return kFiles;
}
")
