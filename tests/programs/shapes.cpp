// Virtual calls and templates.
volatile unsigned sink;

struct Shape {
  virtual unsigned area(unsigned scale) const = 0;
};

template <unsigned Sides> struct Polygon : Shape {
  static unsigned grow(unsigned x) { return x * Sides + sink; }

  unsigned area(unsigned scale) const override {
    unsigned sum = 0;
    for (unsigned i = 0; i < scale % Sides; i++)
      sum = grow(sum);
    return sum;
  }
};

Polygon<3> triangle;
Polygon<7> heptagon;
const Shape *volatile shapes[] = {&triangle, &heptagon, &heptagon};

__attribute__((noinline)) unsigned measure(const Shape *shape, unsigned scale) {
  return shape->area(scale) + 1;
}

int main() {
  for (unsigned round = 0; round < 40000; round++)
    sink = measure(shapes[round % 3], round / 3);
}
