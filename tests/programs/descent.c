// Recursion through many call sites at random, so that nearly every sample has a stack of its own.
static unsigned state = 1;
volatile unsigned sink;

unsigned expression(unsigned depth);

#define RULE(name)                                          \
  __attribute__((noinline)) unsigned name(unsigned depth) { \
    return expression(depth - 1) * __LINE__ + sink;         \
  }
RULE(sum)
RULE(product)
RULE(group)
RULE(call)

__attribute__((noinline)) unsigned expression(unsigned depth) {
  state = state * 1103515245 + 12345;
  switch (depth ? state >> 30 : 4) {
  case 0: return sum(depth) + sink;
  case 1: return product(depth) - sink;
  case 2: return group(depth) ^ sink;
  case 3: return call(depth) | sink;
  }
  return sink;
}

int main(int count, char **arguments) {
  for (unsigned round = 0; round < (count > 1 ? 25000 : 100); round++)
    sink = expression(24);
}
