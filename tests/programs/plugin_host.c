// Loads calls.c as a plugin.
#include <dlfcn.h>

int main(int argc, char **argv) {
  int (*work)(int, char **) = dlsym(dlopen("./libwork.so", RTLD_NOW), "work");
  return work(argc, argv) != 0;
}
