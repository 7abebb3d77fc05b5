// Lua: an interpreter loop with computed gotos, a garbage collector and C callbacks.
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// GCC 12 has no #embed.
__asm__(".pushsection .rodata\n.globl work\n.hidden work\nwork: .incbin \"lua/work.lua\"\n.byte 0\n.popsection");
extern const char work[];

int main(int argc, char **argv) {
  lua_State *lua = luaL_newstate();
  luaL_openlibs(lua);
  luaL_loadbuffer(lua, work, strlen(work), "work.lua");
  lua_pushinteger(lua, argc > 1 ? atoi(argv[1]) : 1);
  lua_pushinteger(lua, argc > 2 ? atoi(argv[2]) : 1);
  int failed = lua_pcall(lua, 2, 1, 0);
  puts(lua_tostring(lua, -1));
  return failed;
}
