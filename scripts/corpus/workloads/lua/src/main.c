// The workload of main.rs, for targets that only have a C cross-compiler.
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>

static const char work[] = {
#embed "work.lua"
};

int main(int argc, char **argv) {
  lua_State *lua = luaL_newstate();
  luaL_openlibs(lua);
  luaL_loadbuffer(lua, work, sizeof work, "work.lua");
  lua_pushinteger(lua, argc > 1 ? atoi(argv[1]) : 1);
  lua_pushinteger(lua, argc > 2 ? atoi(argv[2]) : 1);
  int failed = lua_pcall(lua, 2, 1, 0);
  puts(lua_tostring(lua, -1));
  return failed;
}
