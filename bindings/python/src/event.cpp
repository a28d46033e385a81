#include "event.h"

#include "operand.h"

namespace binding {
namespace {

using namespace nb::literals;

void record(const Event& event, nb::handle stream) {
  call(tadwise_event_record, Operands(stream).stream(), event.get());
}

bool query(const Event& event) {
  int32_t is_done = 0;
  call(tadwise_event_query, event.get(), &is_done);
  return is_done != 0;
}

double seconds_until(const Event& start, const Event& end) {
  double seconds = 0;
  call(tadwise_event_elapsed, start.get(), end.get(), &seconds);
  return seconds;
}

constexpr const char* kDoc = R"(A point in a stream's work, to wait for or to time.

>>> x = numpy.ones(1000)
>>> start, end, stream = tadwise.Event("cpu"), tadwise.Event("cpu"), tadwise.current_stream(x)
>>> start.record(stream)
>>> y = tadwise.softmax_bias(x)
>>> end.record(stream)
>>> start.seconds_until(end) > 0
True)";

}  // namespace

void define_event(nb::module_& module) {
  nb::class_<Event>(module, "Event", nb::is_final(), kDoc)
      .def(
          "__init__", [](Event* self, nb::handle device) { new (self) Event(handle_from(device)); },
          "device"_a = "cpu")
      .def("record", record, "stream"_a, "Moves it to the end of the work now queued on `stream`.")
      .def("query", query, "Whether the work before it is done.")
      .def(
          "synchronize", [](const Event& self) { call(tadwise_event_synchronize, self.get()); },
          "Waits for the work before it.")
      .def("seconds_until", seconds_until, "end"_a, "Waits for both, and gives the time between.");
}

}  // namespace binding
