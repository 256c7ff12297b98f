#pragma once

#include "bridge.hpp"

namespace chardiff::python {

/// An enumeration, so that a state can hold it.
template <class Value>
void bind_names(nb::module_& module, const char* name, const Names<Value>& names) {
  nb::enum_<Value> type(module, name);
  for (const auto& [word, value] : names.entries) type.value(std::string(word).c_str(), value);
}

/// Lets Python pickle and copy an aggregate, as a tuple of these fields.
template <class Type, class... Bases, class... Fields>
nb::class_<Type, Bases...> with_state(nb::class_<Type, Bases...> type, Fields... fields) {
  using State = std::tuple<std::remove_cvref_t<decltype(std::declval<Type>().*fields)>...>;
  type.def("__getstate__", [=](const Type& self) { return State(self.*fields...); });
  type.def("__setstate__", [=](Type& self, const State& state) {
    new (&self) Type();
    std::tie(self.*fields...) = state;
  });
  return type;
}

}  // namespace chardiff::python
