// Calls calls.c's main, renamed to `work`, after some work of its own.
int work(int argc, char **argv);

int main(int argc, char **argv) {
  for (volatile int i = 0; i < 20000; i++) {}
  return work(argc, argv) != 0;
}
