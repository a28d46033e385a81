// tadwise.Graph: a context manager that records calls, and then launches them.
#include "arguments.h"
#include "event.h"
#include "recording.h"

namespace binding {
namespace {

using namespace nb::literals;

class Graph {
 public:
  explicit Graph(const Handle& handle) : recording_(std::make_shared<Recording>(handle)) {
    if (handle.device.type == TADWISE_CUDA) last_launch_.emplace(handle);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  ~Graph() {
    if (state_ == State::recording) {
      tadwise_graph* unfinished = nullptr;
      recording_->close();
      tadwise_graph_end(stream().get(), &unfinished, nullptr);
      tadwise_graph_destroy(unfinished);
    }
    // The arrays' libraries may hand their memory out again as soon as it is let go.
    if (last_launch_) tadwise_event_synchronize(last_launch_->get(), nullptr);
  }

  [[nodiscard]] const Stream& stream() const { return recording_->stream(); }

  void begin() {
    if (state_ != State::fresh) throw nb::value_error("a Graph records only once; make a new one");
    if (Recording::of_this_thread() != nullptr) {
      PyErr_SetString(PyExc_NotImplementedError, "this thread is recording another graph");
      throw nb::python_error();
    }
    call(tadwise_graph_begin, stream().get());
    state_ = State::recording;
    recording_->open();
  }

  // After an exception the calls are incomplete, so they are dropped.
  void end(bool is_complete) {
    if (state_ != State::recording) throw nb::value_error("the graph is not recording");
    state_ = State::ended;
    tadwise_graph* made = nullptr;
    tadwise_error error;
    // With the GIL held, no call can start between these two and be recorded without its operands.
    const tadwise_status status = tadwise_graph_end(stream().get(), &made, &error);
    recording_->close();
    graph_.reset(made, tadwise_graph_destroy);
    if (!is_complete || status != TADWISE_OK) graph_.reset();
    if (is_complete && status != TADWISE_OK) raise(status, error, {});
  }

  void launch(nb::handle given_stream) {
    if (graph_ == nullptr) {
      throw nb::value_error(state_ == State::ended
                                ? "the graph's recording failed, so it has nothing to launch"
                                : "the graph cannot be launched until its `with` block has ended");
    }
    const std::shared_ptr<tadwise_stream> target = stream_for_launch(given_stream);
    call(tadwise_graph_launch, target.get(), graph_.get());
    if (last_launch_) call(tadwise_event_record, target.get(), last_launch_->get());
    recording_->bump_torch_outputs();
  }

 private:
  enum class State : uint8_t { fresh, recording, ended };

  // As for a call: the arrays' current stream, or the one given once it has waited for that. If
  // this thread is recording, the current stream is that recording's, which refuses a launch.
  [[nodiscard]] std::shared_ptr<tadwise_stream> stream_for_launch(nb::handle given) const {
    Operands current{nb::none()};
    current.add_model(recording_->first_gpu_array());
    const bool has_arrays = !recording_->first_gpu_array().is_none();
    if (given.is_none())
      return has_arrays || current.is_recorded() ? current.shared_stream() : stream().stream;
    std::shared_ptr<tadwise_stream> target = Operands(given).shared_stream();
    if (has_arrays && !current.is_recorded() &&
        tadwise_stream_native(target.get()) != tadwise_stream_native(current.stream()))
      call(tadwise_stream_wait, target.get(), current.stream());
    return target;
  }

  std::shared_ptr<Recording> recording_;
  std::shared_ptr<tadwise_graph> graph_;
  std::optional<Event> last_launch_;  // on a GPU
  State state_ = State::fresh;
};

constexpr const char* kDoc = R"(Calls that are recorded once, and launched many times.

In its `with` block, this thread's calls are checked and recorded, but not run. The graph keeps their
arrays alive, and each launch reads and writes those same arrays. A Python number keeps the value
that it had; pass one that changes as an array of rank 0, on the graph's device.

>>> step = numpy.array(0)
>>> with tadwise.Graph("cpu") as graph:
...     _ = tadwise.apply("step + 1", step=step, out=step)
...     square = tadwise.apply("step * step", step=step)
>>> for _ in range(3):
...     graph.launch()
>>> square
array(9))";

}  // namespace

void define_graph(nb::module_& module) {
  nb::class_<Graph>(module, "Graph", nb::is_final(), kDoc)
      .def(
          "__init__", [](Graph* self, nb::handle device) { new (self) Graph(handle_from(device)); },
          "device"_a = "cpu")
      .def("__enter__",
           [](nb::pointer_and_handle<Graph> self) {
             self.p->begin();
             return nb::borrow(self.h);
           })
      .def(
          "__exit__",
          [](Graph& self, nb::handle kind, nb::handle, nb::handle) { self.end(kind.is_none()); },
          "kind"_a.none(), "error"_a.none(), "traceback"_a.none())
      .def_prop_ro(
          "stream", [](const Graph& self) { return self.stream(); },
          "The stream that it records. Another thread may pass it as `stream`.")
      .def("launch", &Graph::launch, none_by_default("stream"),
           "Runs the calls, on the current stream of their arrays unless it is given another.");
}

}  // namespace binding
