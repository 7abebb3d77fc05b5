// What the drivers in C and C++ share: arguments, random numbers, words, a text buffer and a checksum.
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PICK(array) (array)[below(sizeof(array) / sizeof *(array))]
#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

static uint64_t state, checksum;
static char words[2048][16];

// C leaves the order of a call's arguments open, so one expression draws at most one random number.
static inline unsigned below(unsigned limit) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (unsigned)(state >> 33) % limit;
}

// Seeds the generator and returns the scale.
static inline int start(int argc, char **argv) {
  static const char letters[] = "eeeeetttaaaooiiinnsshhrrdlcumwfgypbvk";
  state = argc > 2 ? atoi(argv[2]) : 1;
  for (int index = 0; index < 2048; index++)
    for (int length = 2 + below(index < 32 ? 3 : 9); length--;) words[index][length] = letters[below(sizeof letters - 1)];
  return argc > 1 ? atoi(argv[1]) : 1;
}

// As in a real language, a few words are very common.
static inline const char *word(void) { return words[below(2u << below(11))]; }

static inline void mix(uint64_t value) { checksum = checksum * 1099511628211u + value; }

static inline int finish(void) { return printf("%llu\n", (unsigned long long)checksum) < 0; }

typedef struct {
  char *data;
  size_t size, capacity;
} Text;

static inline void append(Text *text, const char *format, ...) {
  if (text->capacity - text->size < 1024) text->data = (char *)realloc(text->data, text->capacity = 2 * text->capacity + 1024);
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(text->data + text->size, 1024, format, arguments);
  va_end(arguments);
  REQUIRE(length < 1024);
  text->size += length;
}

// Appends a pattern, with a random word for each $ and a random number for each ^.
static inline void expand(Text *text, const char *pattern) {
  while (*pattern) {
    int plain = strcspn(pattern, "$^");
    char hole = pattern[plain];
    if (hole == '^') append(text, "%.*s%u", plain, pattern, below(250));
    else append(text, "%.*s%s", plain, pattern, hole ? word() : "");
    pattern += plain + (hole != 0);
  }
}
