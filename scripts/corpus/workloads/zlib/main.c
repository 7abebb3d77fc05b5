// zlib: compresses logs, records and prose at several levels, and expands them again.
#include "../common/workload.h"
#include <zlib.h>

static const char *const lines[] = {"192.0.2.^ - $ \"GET /$/$?page=^ HTTP/1.1\" 200 ^^\n",
                                    "{\"id\": ^^, \"name\": \"$ $\", \"tags\": [\"$\", \"$\"]},\n", "$ $ $ $, $ $ $ $ $.\n"};

int main(int argc, char **argv) {
  static const int levels[] = {1, 3, 6, 6, 6, 9};
  static Bytef packed[1 << 18], unpacked[1 << 18];
  int scale = start(argc, argv);
  Text files[9] = {{0}};
  for (int i = 0; i < 9; i++)
    while (files[i].size < 20000u * (i + 1)) expand(&files[i], lines[i % 3]);
  for (int round = 0; round < scale * 54; round++) {
    Text *file = &files[round % 9];
    uLongf size = sizeof packed;
    REQUIRE(compress2(packed, &size, (Bytef *)file->data, file->size, levels[round / 9 % 6]) == Z_OK);
    mix(crc32(0, packed, size));
    for (int reads = 0; reads < 3; reads++) {
      uLongf length = sizeof unpacked;
      REQUIRE(uncompress(unpacked, &length, packed, size) == Z_OK && length == file->size);
    }
  }
  return finish();
}
