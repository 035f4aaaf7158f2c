// Reads a Python record's arrays by name, and keeps them alive while views of them are in use.
#pragma once

#include "bindings/convert.hpp"
#include "maps/perturbation.hpp"

namespace unbraid::bindings {

class Fields {
 public:
  MatrixIn matrix(py::handle record, const char* name) {
    return bindings::matrix(keep<Doubles>(record, name));
  }
  VectorIn vector(py::handle record, const char* name) {
    return bindings::vector(keep<Doubles>(record, name));
  }
  IndicesIn indices(py::handle record, const char* name) {
    return bindings::indices(keep<Integers>(record, name));
  }

  Reach reach(py::handle record) {
    return {indices(record, "first"), indices(record, "count"), record.attr("latents").cast<Index>()};
  }

  Scale scale(py::handle record) {
    return {vector(record, "levels"), indices(record, "table_of"), matrix(record, "quantiles"),
            record.attr("limit").cast<double>()};
  }

  Perturbation perturbation(py::handle record) {
    const py::object rules = record.attr("rules");
    return {static_cast<Perturbation::Form>(record.attr("form").cast<Index>()),
            matrix(record, "base"),
            matrix(record, "origins"),
            {indices(rules, "kinds"), vector(rules, "lower"), vector(rules, "upper"),
             indices(rules, "level_starts"), vector(rules, "levels"), indices(rules, "scores_missing")},
            scale(record.attr("scale")),
            reach(record.attr("reach")),
            indices(record, "latent_starts"),
            record.attr("draws").cast<Index>(),
            matrix(record, "values"),
            vector(record, "directions")};
  }

 private:
  template <class Array>
  Array keep(py::handle record, const char* name) {
    Array array(record.attr(name));
    kept_.push_back(array);
    return array;
  }
  std::vector<py::object> kept_;
};

}  // namespace unbraid::bindings
