// Calls that look inlinable in the binary, and that the compiler's profile loader does not inline.
// With -DOTHER this is the second unit.

volatile extern unsigned sink;

// One branch, whose arms no optimizer merges. The first runs once in PERIOD times.
#define BRANCH(x, PERIOD) \
  if ((x) % PERIOD == 0)  \
    __asm__ volatile("nop; nop");
#define TWICE(code) code code
#define BULK TWICE(TWICE(TWICE(TWICE(TWICE(sink = sink * 3 + 1;)))))

unsigned elsewhere(unsigned x);

#ifdef OTHER
volatile unsigned sink;

unsigned elsewhere(unsigned x) {
  BRANCH(x, 5)
  return x + 1;
}
#else
struct Guard {
  explicit Guard(unsigned x);
  ~Guard();
  unsigned value;
};

Guard::Guard(unsigned x) : value(x) {
  BRANCH(x, 7)
}

Guard::~Guard() {
  BRANCH(value, 9)
}

extern "C" {
__attribute__((used, retain)) void original(unsigned x) {
  BRANCH(x, 11)
}
void second_name(unsigned x) __attribute__((alias("original")));
}

__attribute__((noinline)) void large(unsigned x) {
  BRANCH(x, 13)
  BULK
}

__attribute__((noinline)) void handler(unsigned x) {
  BRANCH(x, 17)
}
void (*volatile callback)(unsigned) = handler;

__attribute__((target_clones("default", "sse4.2"))) void dispatched(unsigned x) {
  BRANCH(x, 19)
}

__attribute__((weak)) void replaceable(unsigned x) {
  BRANCH(x, 6)
  BULK
}

__attribute__((noinline)) void round(unsigned x) {
  sink = x;
  Guard guard(x);
  second_name(x);
  if (x % 4 == 0)
    large(x);
  callback(x);
  dispatched(x);
  replaceable(x);
  sink = elsewhere(x);
}

int main(int argc, char **) {
  for (unsigned i = 0; i < 60000u * argc; i++)
    round(i * 2654435761u >> 8);
}
#endif
