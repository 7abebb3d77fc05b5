// Ada: parses, resolves and edits URLs.
#include "../common/workload.h"
#include <ada.h>

static const char *const origins[] = {
    "https://www.$.example", "https://www.$.example", "https://$.$.example", "http://$.example:80^", "HTTP://WWW.$.Example",
    "https://$:$@$.example", "http://192.0.2.^", "http://[2001:db8::^]", "https://b\xc3\xbc$.example", "file://", "", "", "..",
    "mailto:$"};
static const char *const segments[] = {"/$", "/$", "/$", "/$-$", "/^", "/$.html", "/..", "/$%20$", "/$ $", "/caf\xc3\xa9"};
static const char *const endings[] = {"", "", "/", "?$=^", "?$=$&$=$+$&$=^", "#$", "?q=\"$\"#$"};

int main(int argc, char **argv) {
  int scale = start(argc, argv);
  std::vector<Text> links(5000);
  for (Text &link : links) {
    expand(&link, PICK(origins));
    for (int count = below(5); count--;) expand(&link, PICK(segments));
    expand(&link, PICK(endings));
  }
  auto base = *ada::parse<ada::url_aggregator>("https://www.example.org/one/two/index.html");
  for (int round = 0; round < scale * 60; round++)
    for (const Text &link : links) {
      auto url = ada::parse<ada::url_aggregator>({link.data, link.size}, &base);
      if (!url) continue;
      if (url->has_search() && below(4) == 0) {
        ada::url_search_params parameters(url->get_search());
        parameters.set("page", word());
        parameters.sort();
        url->set_search(parameters.to_string());
      }
      if (below(16) == 0) url->set_hostname(word());
      mix(url->get_href().size() + url->get_pathname().size());
    }
  return finish();
}
