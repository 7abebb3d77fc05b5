// A loop around a jump table, in a function that is called once for every 50 turns.
volatile unsigned sink;

__attribute__((noinline)) unsigned interpret(unsigned x) {
  for (int turn = 0; turn < 50; turn++) {
    x = x * 1664525 + 1013904223;
    switch (x >> 29) {
    case 0: sink += 3; break;
    case 1: sink *= 5; break;
    case 2: sink ^= x; break;
    case 3: sink -= x; break;
    case 4: sink |= 9; break;
    case 5: sink <<= 1; break;
    case 6: sink &= x; break;
    case 7: sink >>= 2; break;
    }
  }
  return x;
}

int main(void) {
  unsigned x = 1;
  for (int round = 0; round < 3000; round++)
    sink = x = interpret(x);
  return 0;
}
