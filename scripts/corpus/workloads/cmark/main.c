// cmark-gfm: parses Markdown, and renders it as HTML and as Markdown again.
#include "../common/workload.h"
#include <cmark-gfm-core-extensions.h>

static const char *const blocks[] = {
    "\n\n", "\n\n", "\n\n", "\n\n## $ $\n\n", "\n\n> ", "\n- ", "\n- $\n  - ", "\n\n1. $ $\n2. ", "\n\n[$]: /$/$ \"$\"\n\n",
    "\n\n```c\nint $ = $(^);\nif ($ < ^) return;\n```\n\n", "\n\n| $ | $ |\n|---|--:|\n| $ | ^ |\n| `$` | ^ |\n\n",
    "\n\n<div class=\"$\">\n$ $\n</div>\n\n"};
static const char *const spans[] = {"*$ $* ", "**$** ", "`$()` ", "[$ $](https://example.org/$) ", "[$] ", "&amp; ",
                                    "~~$~~ ", "<b>$</b> ", "www.example.org/$ ", "\"caf\xc3\xa9\" ", "$_$ ", "\\* "};
static const char *const prose[] = {"$ $ $ ", "$ $, ", "$ $ $. ", "$ $\n"};

int main(int argc, char **argv) {
  static const char *const extensions[] = {"table", "strikethrough", "autolink"};
  int scale = start(argc, argv);
  Text documents[40] = {{0}};
  for (Text *text = documents; text < documents + 40; text++)
    for (int count = 20 + below(200); count--;) {
      expand(text, PICK(blocks));
      for (int length = 1 + below(14); length--;) expand(text, below(4) ? PICK(prose) : PICK(spans));
    }
  cmark_gfm_core_extensions_ensure_registered();
  for (int round = 0; round < scale * 200; round++) {
    Text *text = &documents[round % 40];
    cmark_parser *parser = cmark_parser_new(CMARK_OPT_SMART);
    for (int i = 0; i < 3; i++) cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension(extensions[i]));
    cmark_parser_feed(parser, text->data, text->size);
    cmark_node *root = cmark_parser_finish(parser);
    char *output = below(8) ? cmark_render_html(root, 0, NULL) : cmark_render_commonmark(root, 0, 80);
    mix(strlen(output));
    free(output);
    cmark_node_free(root);
    cmark_parser_free(parser);
  }
  return finish();
}
