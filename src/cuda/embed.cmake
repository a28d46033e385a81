# cmake -DOUTPUT=file.cpp -DFILES=a|b -P embed.cmake: the kernels' sources, as string literals.
string(REPLACE "|" ";" FILES "${FILES}")
set(entries "")
foreach(path ${FILES})
  file(READ ${path} text)
  string(REGEX REPLACE ".*/(kernels/|src/)" "" name ${path})
  string(APPEND entries "    {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"cuda/runtime/compiler.h\"

std::span<const tadwise::cuda::EmbeddedFile> tadwise::cuda::kernel_files() {
  static constexpr EmbeddedFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
