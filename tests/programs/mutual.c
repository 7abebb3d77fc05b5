// Two functions that call each other, and that no compiler may inline.
volatile unsigned sink;
void odd(unsigned depth);

__attribute__((noinline)) void even(unsigned depth) {
  if (depth)
    odd(depth - 1);
  sink = depth;
}

__attribute__((noinline)) void odd(unsigned depth) {
  if (depth)
    even(depth - 1);
  sink = ~depth;
}

int main(void) {
  for (unsigned round = 0; round < 4000; round++)
    even(round % 32);
}
