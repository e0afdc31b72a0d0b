#include "base/say.h"

#include <unistd.h>

#include "base/text.h"

namespace unstall {

void say(std::string_view message) {
  const std::string line = "unstall: " + printable(message) + "\n";
  (void)!write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace unstall
