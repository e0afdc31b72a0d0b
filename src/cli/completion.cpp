#include "cli/completion.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace unstall {
namespace {

std::string joined(const std::vector<std::string>& words) { return fmt::format("{}", fmt::join(words, " ")); }

/// Where it offers nothing, the shell offers files.
std::string for_bash(const std::vector<CommandWords>& commands) {
  std::string names;
  std::string cases;
  for (const CommandWords& command : commands) {
    std::string options;
    for (const CommandWords::Option& option : command.options) {
      options += " " + option.name;
      if (option.takes_value)
        cases += fmt::format("    '{} {} '*) offer='{}' ;;\n", command.name, option.name, joined(option.values));
    }
    names += command.name + " ";
    cases += fmt::format("    '{0} '*' -') offer='{1}' ;;\n    '{0} '*) offer='{2}' ;;\n", command.name, options,
                         joined(command.words));
  }
  return fmt::format(R"(_unstall() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} offer=
  COMPREPLY=()
  [[ " ${{COMP_WORDS[*]:0:$COMP_CWORD}} " == *" -- "* ]] && return
  case "${{COMP_WORDS[1]}} ${{COMP_WORDS[COMP_CWORD - 1]}} ${{word:0:1}}" in
{}  esac
  [[ $COMP_CWORD == 1 ]] && offer='{}--help --version'
  COMPREPLY=($(compgen -W "$offer" -- "$word"))
}}
complete -o default -o bashdefault -F _unstall unstall
)",
                     cases, names);
}

std::string for_fish(const std::vector<CommandWords>& commands) {
  std::string script;
  for (const CommandWords& command : commands) {
    const std::string start = fmt::format("complete -c unstall -n '__fish_seen_subcommand_from {}'", command.name);
    script += fmt::format("complete -c unstall -n __fish_use_subcommand -f -a {}\n", command.name);
    if (!command.words.empty()) script += fmt::format("{} -f -a '{}'\n", start, joined(command.words));
    for (const CommandWords::Option& option : command.options) {
      const bool is_long = option.name.starts_with("--");
      const std::string value = !option.takes_value     ? ""
                                : option.values.empty() ? " -r"
                                                        : " -x -a '" + joined(option.values) + "'";
      script += fmt::format("{} -{} {}{}\n", start, is_long ? 'l' : 's', option.name.substr(is_long ? 2 : 1), value);
    }
  }
  return script;
}

}  // namespace

std::string completion_script(const std::string& shell, const std::vector<CommandWords>& commands) {
  if (shell == "fish") return for_fish(commands);
  return (shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "") + for_bash(commands);
}

}  // namespace unstall
