// Branches with known odds. An argument turns `biased` around, and runs what is otherwise never run.
#include <stdio.h>
#include <stdlib.h>

static unsigned long state = 1;
volatile unsigned long left, right;

__attribute__((noinline)) static unsigned roll(void) {
  state = state * 6364136223846793005ul + 1442695040888963407ul;
  return (state >> 33) % 100;
}

__attribute__((noinline)) void go_left(void) { left++; }
__attribute__((noinline)) void go_right(int by) { right += by; }

__attribute__((noinline)) void biased(unsigned percent) {
  if (roll() < percent) { // biased
    go_left();
    left += 3;
  } else {
    go_right(1);
    right ^= 5;
  }
}

static inline __attribute__((always_inline)) void either(unsigned percent) {
  if (roll() < percent) { // either
    go_left();
    left += 7;
  } else {
    go_right(2);
    right ^= 9;
  }
}

__attribute__((noinline)) void rare(void) {
  either(90); // rare
}

__attribute__((noinline)) void often_left(void) { either(90); }
__attribute__((noinline)) void often_right(void) { either(10); }

int main(int count, char **arguments) {
  unsigned percent = count > 1 ? atoi(arguments[1]) : 90;
  for (int round = 0; round < 30000; round++) {
    biased(percent);
#ifdef COPIES
    often_left();
    often_right();
#else
    if (count > 2)
      rare();
#endif
  }
  printf("%lu %lu\n", left, right);
}
