// Stands in for the header that nghttp2's own build generates.
#define NGHTTP2_VERSION "corpus"
#define NGHTTP2_VERSION_NUM 0
