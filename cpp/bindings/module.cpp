#include "convert.hpp"

PYBIND11_MODULE(UNBRAID_MODULE, module) {
  for (const auto define : unbraid::bindings::Section::all()) define(module);
}
