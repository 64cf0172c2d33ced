#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "programs/compile/program.h"
#include "programs/launch/device_launch.h"

namespace pallas_sim {

// The calls of the programs that are alive. Calls of one kernel share one compiled program. Safe to
// use from several threads.
class CallTable {
 public:
  // The chip and the events must outlive the table.
  CallTable(const Chip& chip, EngineOptions options, const Events& events,
            Instruments instruments = {})
      : chip_(chip), options_(options), events_(events), instruments_(instruments) {}

  int64_t Add(KernelSpec spec);
  void Remove(int64_t number);
  // Null for an unknown call.
  std::shared_ptr<const KernelCall> Find(int64_t number) const;
  // The devices of one launch get one number from CountLaunch, even if they made the call unequally
  // often in earlier programs.
  void BeginProgram();
  // How often the device has made the call, before this time.
  int64_t CountLaunch(int64_t number, int device);

 private:
  struct Entry {
    std::shared_ptr<const KernelCall> call;
    // In the latest program that made the call: by device, and the most of any before it.
    int64_t program = 0;
    std::map<int, int64_t> launches;
    int64_t earlier_launches = 0;
  };

  void Compile(KernelCall& call);

  const Chip& chip_;
  const EngineOptions options_;
  const Events& events_;
  const Instruments instruments_;
  SiteTable sites_;
  mutable std::mutex mutex_;
  std::map<int64_t, Entry> entries_;
  int64_t calls_added_ = 0;
  int64_t programs_begun_ = 0;
};

}  // namespace pallas_sim
