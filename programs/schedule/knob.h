#pragma once
#include <cstdlib>
inline double Knob(const char* name, double otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::atof(text) : otherwise;
}
