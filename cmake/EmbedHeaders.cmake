# Writes OUTPUT, a C++ file that holds the HEADERS under ROOT as text, for NVRTC.

set(entries "")
foreach(name IN LISTS HEADERS)
  file(READ "${ROOT}/${name}" text)
  string(APPEND entries "{\"${name}\", R\"header(${text})header\"},\n")
endforeach()
string(SHA256 digest "${entries}")
file(WRITE "${OUTPUT}" "#include \"cuda/runtime/nvrtc.h\"
namespace thops::cuda {
constexpr EmbeddedHeader kHeaders[] = {\n${entries}};
std::span<const EmbeddedHeader> embedded_headers() { return kHeaders; }
const char* digest_of_embedded_headers() { return \"${digest}\"; }
}
")
