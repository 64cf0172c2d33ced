#include "semaphores/operations.h"

#include <gmock/gmock.h>

#include <deque>
#include <utility>
#include <vector>

#include "sim/scheduler.h"

namespace pallas_sim {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class OneSemaphore : public testing::Test {
 protected:
  void Send(Cycles issued_at, Cycles arrives_at, int64_t amount) {
    Core& core = StartAt(issued_at);
    scheduler_.Spawn(core, [this, &core, issued_at, arrives_at, amount] {
      Post(semaphore_,
           {.issuer = &core, .amount = amount, .issued_at = issued_at, .arrives_at = arrives_at});
    });
  }

  void WaitFrom(Cycles time, int64_t amount) {
    Core& core = StartAt(time);
    scheduler_.Spawn(core, [this, &core, amount] {
      Await(core, semaphore_, amount, nullptr, events_);
      returns_.push_back(core.now);
    });
  }

  // The times at which waits returned.
  std::vector<Cycles> Returns() {
    scheduler_.Run();
    scheduler_.HaltAll();
    return returns_;
  }

  int64_t Count(Cycles time) { return CountAt(semaphore_, time); }

 private:
  Core& StartAt(Cycles time) {
    Core& core = cores_.emplace_back();
    core.now = time;
    return core;
  }

  Events events_;
  Semaphore semaphore_;
  std::deque<Core> cores_;
  std::vector<Cycles> returns_;
  StackPool stacks_;
  Scheduler scheduler_{stacks_, 0};
};

TEST_F(OneSemaphore, AWaitReturnsWhenEnoughHasArrivedAndLeavesTheRest) {
  Send(0, 100, 2);
  Send(10, 300, 2);
  WaitFrom(20, 3);
  EXPECT_THAT(Returns(), ElementsAre(300));
  EXPECT_EQ(Count(300), 1);
}

TEST_F(OneSemaphore, ALaterSignalThatArrivesSoonerEndsTheWait) {
  Send(0, 500, 1);
  WaitFrom(10, 1);
  Send(20, 60, 1);
  EXPECT_THAT(Returns(), ElementsAre(60));
}

TEST_F(OneSemaphore, AWaitForWhatIsThereTakesNoTime) {
  Send(0, 5, 1);
  WaitFrom(50, 1);
  EXPECT_THAT(Returns(), ElementsAre(50));
}

TEST_F(OneSemaphore, EachSignalServesOneWaiter) {
  WaitFrom(0, 1);
  WaitFrom(1, 1);
  WaitFrom(2, 1);
  Send(10, 20, 1);
  Send(30, 40, 1);
  EXPECT_THAT(Returns(), ElementsAre(20, 40));
}

TEST_F(OneSemaphore, AWaitForMoreThanEverComesDoesNotReturn) {
  Send(0, 10, 1);
  WaitFrom(0, 2);
  EXPECT_THAT(Returns(), IsEmpty());
  EXPECT_EQ(Count(10), 1);
}

}  // namespace
}  // namespace pallas_sim
