#include "runner/process_tree.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <sstream>

namespace unstall {

std::optional<ProcessState> state_of_process(pid_t pid) {
  // Fields as proc(5) numbers them, from the one after the name.
  constexpr std::size_t kThreads = 20 - 3;
  constexpr std::size_t kStackStart = 28 - 3;
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), line, '\0');
  const std::size_t open = line.find('(');
  const std::size_t close = line.rfind(')');
  if (open == std::string::npos || close == std::string::npos) return std::nullopt;
  std::istringstream rest(line.substr(close + 1));
  const std::vector<std::string> fields(std::istream_iterator<std::string>(rest), {});
  if (fields.size() <= kStackStart) return std::nullopt;
  // A process whose first thread has left shows as a zombie too.
  const bool ended = (fields[0] == "Z" || fields[0] == "X") && (fields[kThreads] == "0" || fields[kThreads] == "1");
  return ProcessState{line.substr(open + 1, close - open - 1), ended, fields[0] == "T" || fields[0] == "t",
                      static_cast<pid_t>(std::strtol(fields[1].c_str(), nullptr, 10)), fields[kStackStart]};
}

std::optional<Nanos> time_without_a_cpu(pid_t process, pid_t thread) {
  Nanos ran = 0;
  Nanos waited = 0;
  std::uint64_t turns = 0;  // stays 0 in a kernel that keeps no such statistics
  std::ifstream("/proc/" + std::to_string(process) + "/task/" + std::to_string(thread) + "/schedstat") >> ran >>
      waited >> turns;
  return turns == 0 ? std::nullopt : std::optional(waited);
}

std::vector<pid_t> descendants() {
  std::multimap<pid_t, pid_t> children;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error); !error && entry != decltype(entry)();
       entry.increment(error)) {
    const auto pid = static_cast<pid_t>(std::strtol(entry->path().filename().c_str(), nullptr, 10));
    const std::optional<ProcessState> state = pid > 0 ? state_of_process(pid) : std::nullopt;
    if (state && !state->has_ended) children.emplace(state->parent, pid);
  }
  std::vector<pid_t> all = {getpid()};
  for (std::size_t i = 0; i < all.size() && i <= children.size(); ++i) {
    for (auto [child, last] = children.equal_range(all[i]); child != last; ++child) all.push_back(child->second);
  }
  return {all.begin() + 1, all.end()};
}

}  // namespace unstall
