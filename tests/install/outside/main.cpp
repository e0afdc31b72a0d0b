#include <unstall/c_api.h>
#include <unstall/unstall.h>

#include <iostream>

int main() {
  unstall::WarmUp warm_up(unstall::Stages().add("nothing", [](unstall::Pacer& pacer) { pacer.next_frame(); }));
  warm_up.wait();
  std::cout << warm_up.progress().text << ", " << unstall_engine_counters().builds << " builds\n";
}
