// Functions with the same code, for the linker to fold or the compiler to merge. `idle` comes first, and never runs.
volatile unsigned sink, never;

// Two arms that no optimizer merges.
#define RARE __asm__ volatile("mov $101, %%ecx" ::: "ecx")
#define USUAL __asm__ volatile("mov $202, %%ecx; imul %%ecx, %%ecx" ::: "ecx")

static inline void idle_step(unsigned n) {
  if (n % 16 == 0)
    RARE;
  else
    USUAL;
}

__attribute__((noinline)) void idle(unsigned n) {
  idle_step(n);
  sink = n;
}

static inline void busy_step(unsigned n) {
  // This comment gives the lines other offsets than in the twin.
  if (n % 16 == 0)
    RARE;
  else
    USUAL;
}

__attribute__((noinline)) void busy(unsigned n) {
  busy_step(n);
  sink = n;
}

void (*volatile pointer)(unsigned) = busy;

int main(void) {
  for (unsigned round = 0; round < 100000; round++) {
    CALLEE(round);
    if (never)
      idle(round);
  }
}
