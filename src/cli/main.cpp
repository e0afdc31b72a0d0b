// The command line. CLI11 is slow to compile, so this is the only file that includes it.
#include <CLI/CLI.hpp>

#include "base/errors.h"
#include "base/word_lists.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/console.h"
#include "cli/fleet.h"
#include "cli/quantities.h"
#include "machine/results/probe_file.h"
#include "runner/apply/remedies.h"

namespace unstall {
namespace {

struct Arguments {
  RecordOptions record;
  ReadOptions& read = record.read;
  std::optional<Nanos> watchdog;
  std::vector<std::string> fixes;
  CheckLimits limits;
  std::string baseline;
  std::string saved_probe;
  std::string choice;  // of format or shell
  WatchOptions watch;
  TryOptions trying;
  ProbeOptions probe;
  LibraryOptions doctor;
};

CLI::Option* add_time(CLI::App& command, const std::string& name, std::optional<Nanos>& time, Nanos unit,
                      const std::string& help) {
  const auto store = [name, unit, &time](const std::string& text) {
    time = parse_duration(text, unit);
    if (!time) throw CLI::ValidationError(name, "'" + text + "' is no length of time; write it like 2, 1.5s or 250ms");
  };
  return command.add_option_function<std::string>(name, store, help)->type_name(unit == kSecond ? "SECONDS" : "MS");
}

CLI::Option* add_size(CLI::App& command, const std::string& name, std::optional<Bytes>& size, const std::string& help) {
  const auto store = [name, &size](const std::string& text) {
    const bool is_budget = name == "--vram";
    size = is_budget && text == "auto" ? 0 : parse_size(text);
    if (!size) throw CLI::ValidationError(name, "'" + text + "' is no size; write it like 512M or 6G");
    if (is_budget && text != "auto" && *size < 2 * kMiB)
      throw CLI::ValidationError(name, "the least budget is 2M; did you leave out the unit?");
  };
  return command.add_option_function<std::string>(name, store, help)->type_name("SIZE");
}

CLI::App& add_launching_command(CLI::App& app, Arguments& arguments, const std::string& name, const std::string& help,
                                const std::string& example) {
  CLI::App& command =
      *app.add_subcommand(name, help)->footer("Example: unstall " + name + " " + example)->positionals_at_end();
  command.add_option("command", arguments.record.command, "The program and its arguments, after --")->type_name("");
  return command;
}

void add_remedies(CLI::App& command, const std::string& name, std::vector<std::string>& names,
                  const std::string& help) {
  command.add_option(name, names, help)->allow_extra_args(false)->delimiter(',')->type_name("LIST");
}

void add_run_options(CLI::App& command, RunOptions& options) {
  CLI::Option* vram = add_size(command, "--vram", options.vram,
                               "Keep what does not fit this budget in host RAM; auto takes what is free")
                          ->type_name("SIZE|auto");
  add_size(command, "--host-limit", options.host_limit,
           "The most host RAM for that (default: half of what is available)")
      ->needs(vram);
  add_time(command, "--drain-timeout", options.drain_timeout, kSecond, "How long a move waits for the GPU (default 2)")
      ->needs(vram);
  command.add_flag("--keep-cache", options.keep_cache, "Never make PyTorch empty its cache before spilling")
      ->needs(vram);
  command.add_flag("--overlap", options.overlap, "Copy weights in beside other work, and point kernels at the copies")
      ->needs(vram);
  command.add_option("--prewarm", options.prewarm, "Load the code in this plan in the background")->type_name("PLAN");
  command.add_option("--connections", options.connections, "The number of hardware queues, from 1 to 32")
      ->type_name("N")
      ->check(CLI::Range(1, 32).description(""));
  add_remedies(command, "--apply", options.apply, "Remedies, joined by commas: " + join_words(remedy_names(), ", "));
  command.add_option("--stats", options.stats, "Write what these fixes did as JSON")->type_name("FILE");
}

void add_run(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_launching_command(app, arguments, "run", "Run an unmodified program with fixes applied",
                                            "--vram auto -- python train.py");
  add_run_options(command, arguments.record.run);
  add_time(command, "--frame-ms", arguments.read.report.model.frame, kMillisecond,
           "Say whether what a frame reads from host RAM can fit in this time")
      ->needs("--vram");
}

void add_analysis_options(CLI::App& command, Arguments& arguments) {
  ReportOptions& report = arguments.read.report;
  command.add_option("--step", report.model.step, "The range or function that marks a step")->type_name("NAME");
  add_time(command, "--frame-ms", report.model.frame, kMillisecond,
           "The frame budget of a paced program; 0 if it is not paced");
  add_time(command, "--watchdog", arguments.watchdog, kSecond, "The watchdog's limit (default 2)");
  command.add_option("--probe", arguments.saved_probe, "A saved probe, in place of default rates and limits")
      ->type_name("FILE");
  command.add_option("--process,--rank", report.focus, "The rank, or else the pid, to look at")->type_name("N");
}

void add_html(CLI::App& command, std::string& path) {
  const auto is_named = [](const std::string& text) { return text.empty() ? "the file needs a name" : ""; };
  command.add_option("--html", path, "Also write a page that works offline")->type_name("FILE")->check(is_named);
}

/// Completion reads the choices from the option's type name.
CLI::Option* with_choices(CLI::Option* option, const std::vector<std::string>& choices) {
  return option->type_name(CLI::detail::join(choices, "|"))->check(CLI::IsMember(choices).description(""));
}

CLI::App& add_reading_command(CLI::App& app, Arguments& arguments, const std::string& name, const std::string& help,
                              const std::string& example) {
  CLI::App& command = *app.add_subcommand(name, help)->footer("Example: unstall " + name + " " + example);
  CLI::Option* traces = command.add_option("trace", arguments.read.traces, "Traces of any format, or folders of ranks")
                            ->required()
                            ->type_name("PATH");
  if (name == "diff") traces->expected(2)->description("The trace before, and the trace after");
  add_time(command, "--from", arguments.read.load.from, kSecond,
           "Leave out what starts earlier, counted from the first event");
  add_time(command, "--to", arguments.read.load.to, kSecond, "Leave out what starts later");
  add_analysis_options(command, arguments);
  if (is_any(name, {"report", "whatif", "diff"})) command.add_flag("--json", arguments.read.json, "Print JSON");
  if (is_any(name, {"report", "diff"})) add_html(command, arguments.read.output);
  return command;
}

void add_record(CLI::App& app, Arguments& arguments) {
  RecordOptions& options = arguments.record;
  CLI::App& command =
      add_launching_command(app, arguments, "record", "Run an unmodified program, write a trace and print the report",
                            "-o train.unstall -- python train.py");
  command.add_option("-o,--output", options.output, "The trace (default unstall-PROGRAM-PID.unstall)")
      ->type_name("FILE");
  CLI::Option* delay = add_time(command, "--delay", options.delay, kSecond, "Start recording after this long");
  add_time(command, "--duration", options.duration, kSecond, "Stop recording after this long; the program runs on");
  command.add_flag("--paused", options.paused, "Wait for cudaProfilerStart, or for SIGUSR1 to unstall; SIGUSR2 stops")
      ->excludes(delay);
  command.add_flag("--counters", options.counters, "Sample active warps, for achieved occupancy and long tails");
  command.add_flag("--stalls", options.stalls, "Sample why warps wait, in turns with the tracing")
      ->excludes("--counters");
  command.add_flag("--operators", options.operators, "Record PyTorch's operators with their shapes, which is slower");
  command.add_option("--graphs", options.graphs, "Trace each of a CUDA graph's nodes (default), or only the whole")
      ->check(CLI::IsMember({"nodes", "whole"}));
  command.add_flag("--no-report", options.no_report, "Only write the trace");
  command.add_flag("--no-stacks", options.no_stacks, "Record no function names or source lines");
  command.add_flag("--no-migrations", options.no_migrations, "Record no moves of managed memory, which that slows");
  command.add_flag("--no-code", options.no_code,
                   "Keep no kernels that the program made at run time; `plan` then lacks them");
  command.add_flag("--embed-code", options.embed_code,
                   "Keep all such kernels in the trace, for `plan` on another machine, and none in ~/.cache");
  add_run_options(command, options.run);
  add_analysis_options(command, arguments);
}

void add_watch(CLI::App& app, Arguments& arguments) {
  WatchOptions& options = arguments.watch;
  CLI::App& command =
      add_launching_command(app, arguments, "watch", "Stay on in production, and write a trace around each slow step",
                            "-o stalls --metrics unstall.prom -- python serve.py");
  command.add_option("-o,--output", options.folder, "The folder for the traces (default unstall-watch)")
      ->type_name("DIR");
  command.add_option("--slow", options.slow, "A step is slow at this many times the usual (default 2)")
      ->type_name("FACTOR");
  add_time(command, "--frame-ms", arguments.read.report.model.frame, kMillisecond,
           "A step is also slow past this time");
  add_time(command, "--watchdog", arguments.watchdog, kSecond, "The watchdog's limit (default 2); half of it is near");
  add_size(command, "--max-size", options.max_size, "The most that this run's traces take together (default 256M)");
  command.add_option("--metrics", options.metrics, "Keep figures in this file, in Prometheus's text format")
      ->type_name("FILE");
  add_run_options(command, arguments.record.run);
}

void add_try(CLI::App& app, Arguments& arguments) {
  TryOptions& options = arguments.trying;
  CLI::App& command = add_launching_command(app, arguments, "try",
                                            "Run a program with each promising remedy, and report what was gained",
                                            "-- python train.py");
  add_remedies(command, "--only", options.only,
               "Try just these remedies, joined by commas: " + join_words(remedy_names(), ", "));
  add_remedies(command, "--skip", options.skip, "Leave these out");
  command.add_flag("--exact", options.exact, "Try only remedies that keep the numerics");
  add_time(command, "--time", options.time, kSecond, "The most time for the whole search (default 15m)");
  command
      .add_option("-o,--output", arguments.record.output,
                  "The folder for the logs and the recording (default unstall-try-PID)")
      ->type_name("DIR");
  command.add_flag("--json", arguments.read.json, "Print JSON");
}

void add_check(CLI::App& app, Arguments& arguments) {
  CheckLimits& limits = arguments.limits;
  CLI::App& command =
      add_reading_command(app, arguments, "check", "Exit with 1 if a trace breaks a limit, for use in CI",
                          "new.unstall --max-regression 5 --baseline old.unstall --forbid blocking-sync");
  add_time(command, "--max-step-ms", limits.step, kMillisecond, "The longest allowed median step");
  add_time(command, "--max-p99-ms", limits.p99, kMillisecond, "The longest allowed 99th-percentile step");
  CLI::Option* baseline =
      command.add_option("--baseline", arguments.baseline, "The trace to compare with")->type_name("PATH");
  const auto store = [&limits](const std::string& text) {
    const auto millionths = parse_duration(text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0)) + "ms", 0);
    if (!millionths) throw CLI::ValidationError("--max-regression", "'" + text + "' is no percentage");
    limits.regression_percent = to_ms(*millionths);
  };
  baseline->needs(command
                      .add_option_function<std::string>("--max-regression", store,
                                                        "How much slower the median step may be than the baseline's")
                      ->type_name("PERCENT")
                      ->needs(baseline));
  command.add_option("--forbid", limits.forbidden, "A kind of finding that must not appear; may be repeated")
      ->allow_extra_args(false)
      ->delimiter(',')
      ->type_name("KIND")
      ->check(CLI::IsMember(finding_kinds()).description(""));
  command.add_flag("--allow-incomplete", limits.allow_incomplete,
                   "Judge what there is, though a trace is cut off, lacks a file or has too few steps");
}

void add_export(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_reading_command(app, arguments, "export", "Hand a trace to Perfetto or to SQL",
                                          "train.unstall --format sqlite -o train.db");
  with_choices(command.add_option("--format", arguments.choice, "What to write"), {"perfetto", "sqlite"})->required();
  command.add_option("-o,--output", arguments.read.output, "The file")->required()->type_name("FILE");
}

void add_replay(CLI::App& command, ReportOptions& report) {
  command.add_option("--replay", report.replayed, "How many ranks of a large job to replay in full; 32 or more")
      ->type_name("N")
      ->check(CLI::Range(32, 1'000'000).description(""));
}

void add_fleet_halves(CLI::App& app, Arguments& arguments) {
  for (const char* name : {"fleet-reduce", "fleet-gather"}) {
    CLI::App& command = *app.add_subcommand(name, "A part of unstall-fleet, which is the command to use")->group("");
    command.add_option("trace", arguments.read.traces);
    command.add_option("--digests", arguments.read.output);
    command.add_flag("--all", arguments.read.report.all);
    command.add_flag("--json", arguments.read.json);
    add_replay(command, arguments.read.report);
    add_analysis_options(command, arguments);
  }
}

void add_probe(CLI::App& app, ProbeOptions& options) {
  CLI::App& command = *app.add_subcommand("probe", "Measure this card")->footer("Example: unstall probe -o card.json");
  with_choices(command.add_option("part", options.parts, "What to measure (default: all)"),
               {"concurrency", "latency", "link", "rates"});
  command.add_option("--device", options.device, "The GPU (default 0)")
      ->type_name("N")
      ->check(CLI::Range(0, 1023).description(""));
  command.add_option("--read", options.saved, "Show a saved probe, which needs no GPU")
      ->type_name("FILE")
      ->excludes("--device");
  command.add_option("-o,--output", options.output, "Also save it, for --probe and --read")->type_name("FILE");
  command.add_flag("--json", options.json, "Print JSON");
  add_html(command, options.html);
}

void add_doctor(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      add_launching_command(app, arguments, "doctor", "Check the driver, the settings and a command's CUDA libraries",
                            "--forbid libcudnn.so.8 -- python serve.py");
  command
      .add_option("--forbid", arguments.doctor.forbidden,
                  "A library that must not be loaded; may be repeated, and hold * and ?")
      ->allow_extra_args(false)
      ->delimiter(',')
      ->type_name("NAME");
  command.add_flag("--run", arguments.doctor.run, "Run the command, to see also the libraries that it opens later");
  command.add_flag("--json", arguments.read.json, "Print JSON");
}

std::vector<CommandWords> words_of(const CLI::App& app) {
  std::vector<CommandWords> commands;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (command->get_group().empty()) continue;
    CommandWords& words = commands.emplace_back(CommandWords{command->get_name()});
    for (const CLI::Option* option : command->get_options()) {
      const std::string type = option->get_type_name();
      std::vector<std::string> values =
          contains(type, "|") ? CLI::detail::split(type, '|') : std::vector<std::string>();
      std::erase(values, "SIZE");
      if (type == "KIND") values = finding_kinds();
      if (type == "LIST") values = remedy_names();
      if (type == "FIX") values = fix_names();
      if (option->get_positional()) words.words = values;
      for (const std::string& name : option->get_lnames())
        words.options.push_back({"--" + name, option->get_items_expected_max() > 0, values});
      for (const std::string& name : option->get_snames())
        words.options.push_back({"-" + name, option->get_items_expected_max() > 0, values});
    }
  }
  return commands;
}

ProbedRates read_saved_probe(const std::string& path) {
  const ProbeResults probed = read_probe_file(path);
  const LinkRates link = probed.link.value_or(LinkRates());
  const CardSpeed rates = probed.rates.value_or(CardSpeed());
  return {link.to_device,
          link.to_host,
          probed.concurrency ? probed.concurrency->max_resident_grids() : 0,
          {rates.fp32, rates.tf32, rates.half, rates.memory}};
}

int dispatch(const CLI::App& command, Arguments& arguments) {
  ReadOptions& read = arguments.read;
  if (arguments.watchdog == 0 || arguments.record.duration == 0 || arguments.record.run.drain_timeout == 0)
    throw UsageError("--watchdog, --duration and --drain-timeout must be more than 0");
  if (!(arguments.watch.slow > 1 && arguments.watch.slow <= 1e6))
    throw UsageError("--slow must be more than 1, as in 1.5");
  if (arguments.trying.time == 0) throw UsageError("--time must be more than 0");
  if (read.load.to && *read.load.to <= read.load.from.value_or(0)) throw UsageError("--to must be later than --from");
  const auto piped = std::count(read.traces.begin(), read.traces.end(), "-") + (arguments.baseline == "-" ? 1 : 0);
  if (piped + (arguments.saved_probe == "-" ? 1 : 0) > 1) throw UsageError("the standard input can be read only once");
  read.report.watchdog = arguments.watchdog.value_or(read.report.watchdog);
  for (const char* name : {"--step", "--frame-ms", "--process", "--probe", "--from", "--to"}) {
    const CLI::Option* option = command.get_option_no_throw(name);
    if (option != nullptr && option->count() != 0)
      read.repeated += std::string(" ") + name + " " + shell_word(option->results().back());
  }
  if (!arguments.saved_probe.empty()) read.report.model.probed = read_saved_probe(arguments.saved_probe);
  arguments.doctor.command = arguments.record.command;
  const std::string& name = command.get_name();
  if (name == "completion") {
    print_result(completion_script(arguments.choice, words_of(*command.get_parent())));
    return kFine;
  }
  if (name == "doctor") return run_doctor(arguments.doctor, read.json);
  if (name == "probe") return run_probe(arguments.probe);
  if (name == "export") return run_export(read, arguments.choice);
  if (name == "record") return run_record(arguments.record);
  if (name == "run") return run_run(arguments.record);
  if (name == "watch") return run_watch(arguments.record, arguments.watch);
  if (name == "try") return run_try(arguments.record, arguments.trying);
  if (name == "fleet-reduce") return run_fleet_reduce(read);
  if (name == "fleet-gather") return run_fleet_gather(read);
  if (name == "plan") return run_plan(read);
  if (name == "whatif") return run_whatif(read, arguments.fixes, arguments.record.run.vram);
  if (name == "diff") return run_diff(read);
  if (name == "check") return run_check(read, arguments.limits, arguments.baseline);
  return run_report(read);
}

int run(int count, char** words) {
  CLI::App app("Finds why a GPU program stalls, and predicts what each fix would save.", "unstall");
  app.set_version_flag("--version", "unstall " UNSTALL_VERSION);
  app.require_subcommand(0, 1)->footer("Start with: unstall record -- python train.py");
  Arguments arguments;
  add_record(app, arguments);
  add_try(app, arguments);
  add_reading_command(app, arguments, "report", "Rank the reasons why the GPU waits", "trace.json.gz")
      .add_flag("--all", arguments.read.report.all, "Show everything, also what saves under 2%");
  add_replay(*app.get_subcommand("report"), arguments.read.report);
  add_reading_command(app, arguments, "whatif", "Predict the step time with some fixes applied together",
                      "train.unstall --fix graph@forward --fix no-sync")
      .add_option(
          "--fix", arguments.fixes,
          "fuse@RANGE, graph@RANGE, no-sync@RANGE, offload-host@RANGE, pool@RANGE, pin[=GB_PER_S], prewarm, "
          "connections=N, "
          "non-blocking, speedup=FACTOR@KERNEL, occupancy=PERCENT@KERNEL, balance@KERNEL; without @, everywhere")
      ->type_name("FIX");
  add_size(*app.get_subcommand("whatif"), "--vram", arguments.record.run.vram,
           "Estimate the step under `run --vram SIZE`, as a range");
  add_reading_command(app, arguments, "diff", "Show what changed between two traces, apart from noise",
                      "before.unstall after.unstall");
  add_check(app, arguments);
  add_reading_command(app, arguments, "plan", "Write a warm-up plan from a recording", "serve.unstall -o serve.plan")
      .add_option("-o,--output", arguments.read.output, "The plan")
      ->required()
      ->type_name("FILE");
  add_watch(app, arguments);
  add_run(app, arguments);
  add_export(app, arguments);
  add_fleet_halves(app, arguments);
  add_probe(app, arguments.probe);
  add_doctor(app, arguments);
  CLI::App& completion = *app.add_subcommand("completion", "Print a script for tab completion")
                              ->footer("Example: source <(unstall completion bash)");
  with_choices(completion.add_option("shell", arguments.choice), {"bash", "zsh", "fish"})->required();
  // CLI11 gives some words a meaning, such as "[a,b]", so the recorded program's never pass through it.
  const bool launches = count > 1 && is_any(words[1], {"record", "watch", "try", "run", "doctor"});
  char** const dashes = launches ? std::find(words, words + count, std::string_view("--")) : words + count;
  try {
    app.parse(static_cast<int>(dashes - words), words);
    std::vector<std::string>& command = arguments.record.command;
    if (dashes != words + count) command.insert(command.end(), dashes + (command.empty() ? 1 : 0), words + count);
    if (launches && command.empty() && !app.got_subcommand("doctor")) throw CLI::RequiredError("A program to run");
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const auto used = app.get_subcommands();
    throw UsageError(std::string(error.what()) + " (see `unstall " +
                     (used.empty() ? "" : used.front()->get_name() + " ") + "--help`)");
  }
  if (!app.get_subcommands().empty()) return dispatch(*app.get_subcommands().front(), arguments);
  std::cerr << app.help();
  return kUsage;
}

}  // namespace
}  // namespace unstall

int main(int count, char** words) {
  using namespace unstall;
  try {
    return run(count, words);
  } catch (const UsageError& error) {
    say(error.what());
    return kUsage;
  } catch (const CannotRun& error) {
    say(error.what());
    return error.status;
  } catch (const GpuError& error) {
    say(error.what());
    return kNoGpu;
  } catch (const std::bad_alloc&) {
    say("out of memory: the trace is too large for this machine");
  } catch (const std::exception& error) {
    say(error.what());
  }
  return kUnreadable;
}
