#pragma once

#include <deque>
#include <map>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "traces/timeline/timeline.h"

namespace pallas_sim::traces {

// The semaphores of one device: their values, and the arrows that end at their waits.
//
// An arrow starts before anybody knows which wait will take it. So every one that starts is handed
// in here, and is ended here: at a wait if the timeline shows one, or else where it arrives.
class SemaphoreTracks {
 public:
  // A signal, or one end of a copy.
  struct Delivery {
    uint64_t id = 0;
    Cycles arrives_at = 0;
    int64_t amount = 0;
    // Null where the sender is left out of the timeline.
    const Caption* sender = nullptr;
    // 0 is none.
    int64_t flow = 0;
  };

  explicit SemaphoreTracks(Timeline& timeline) : timeline_(timeline) {}

  const Caption* CaptionOf(const Signal& signal);
  void Expect(const Semaphore& semaphore, Cycles now, const Delivery& delivery);
  // `program` is the track of the waiting core, or null if its launch is left out.
  void AddWait(const Wait& wait, Cycles now, Pen* program);
  // Forgets the semaphores that hold nothing. The others may be carried into a later launch.
  void ForgetEmpty();
  void Forget(const Semaphore& semaphore);
  void ForgetAll();

 private:
  struct Pens {
    // Null for a hidden semaphore.
    Pen* value = nullptr;
    Pen* arrivals = nullptr;
  };

  struct Account {
    std::string name;
    Pens pens;
    // Earliest first, until a wait takes them. The first `landed` are part of `value`.
    std::deque<Delivery> deliveries;
    size_t landed = 0;
    int64_t value = 0;
    // What `value` has from deliveries that are no longer listed.
    int64_t remainder = 0;
    // Whether anything that the timeline shows has used it.
    bool shown = false;
    // By line, category and sender.
    absl::flat_hash_map<std::tuple<const Site*, Category, const Caption*>, const Caption*> captions;
  };

  Account& AccountOf(const Semaphore& semaphore);
  static void SetValue(Account& account, Cycles time, int64_t value);
  static void Land(Account& account, Cycles now);
  // Takes the first delivery, which has landed, off the list.
  static Delivery TakeFirst(Account& account);
  void EndAtArrival(const Account& account, const Delivery& delivery);
  void Close(Account& account);

  Timeline& timeline_;
  // By the semaphore's id.
  absl::node_hash_map<uint64_t, Account> accounts_;
  // Launches share the tracks of equal names.
  std::map<std::pair<CoreId, std::string>, Pens> pens_;
  std::vector<Figure> flows_in_;
};

}  // namespace pallas_sim::traces
