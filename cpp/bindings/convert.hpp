// Conversion between NumPy arrays and the core's views, the GIL, and Ctrl-C.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include "common/parallel.hpp"

namespace unbraid::bindings {

namespace py = pybind11;
using namespace py::literals;

// pybind11 copies an array of another type or layout, and keeps the copy alive for the call.
constexpr int kContiguous =
    py::array::c_style | py::array::forcecast | py::detail::npy_api::NPY_ARRAY_ALIGNED_;
using Doubles = py::array_t<double, kContiguous>;
using Integers = py::array_t<std::int64_t, kContiguous>;

// Trailing axes are flattened into the columns.
inline Index columns_of(const py::array& array) {
  require(array.ndim() >= 2, "expected an array with at least two axes");
  Index columns = 1;
  for (py::ssize_t axis = 1; axis < array.ndim(); ++axis) columns *= array.shape(axis);
  return columns;
}

inline MatrixIn matrix(const Doubles& array) {
  const Index columns = columns_of(array);
  return {array.data(), array.shape(0), columns};
}
inline VectorIn vector(const Doubles& array) { return {array.data(), array.size()}; }
inline IndicesIn indices(const Integers& array) { return {array.data(), array.size()}; }

inline MatrixOut matrix_out(Doubles& array) {
  const Index columns = columns_of(array);
  return {array.mutable_data(), array.shape(0), columns};
}
inline VectorOut vector_out(Doubles& array) { return {array.mutable_data(), array.size()}; }

// Runs job(workers) with the GIL released; Ctrl-C cancels it.
template <class Job>
auto run(int threads, Job&& job) {
  const Workers workers(threads, [] {
    const py::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  });
  const py::gil_scoped_release released;
  return job(workers);
}

// Each binding file declares one of these to add its functions to the module.
struct Section {
  using Define = void (*)(py::module_&);
  explicit Section(Define define) { all().push_back(define); }
  static std::vector<Define>& all() {
    static std::vector<Define> sections;
    return sections;
  }
};

}  // namespace unbraid::bindings
