#include "select_cray/accounting/worker.hpp"

#include <condition_variable>
#include <deque>
#include <thread>

namespace select_cray {
namespace {

/// An empty task ends the thread.
class TaskQueue {
 public:
  void push(std::function<void()> task) {
    const std::lock_guard lock{mutex_};
    tasks_.push_back(std::move(task));
    filled_.notify_one();
  }

  std::function<void()> pop() {
    std::unique_lock lock{mutex_};
    filled_.wait(lock, [this] { return !tasks_.empty(); });
    auto task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

 private:
  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<std::function<void()>> tasks_;
};

// The thread is never joined, since it may be stuck in a file system.
class Thread {
 public:
  Thread() = default;
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread() { queue_->push({}); }

  void run(std::function<void()> task) {
    if (!started_) {
      std::thread{[queue = queue_] {
        while (const auto next = queue->pop()) next();
      }}.detach();
      started_ = true;
    }
    queue_->push(std::move(task));
  }

 private:
  std::shared_ptr<TaskQueue> queue_ = std::make_shared<TaskQueue>();
  bool started_ = false;
};

}  // namespace

Worker make_worker() {
  return [thread = std::make_shared<Thread>()](std::function<void()> task) {
    thread->run(std::move(task));
  };
}

}  // namespace select_cray
