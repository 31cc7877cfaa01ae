// kiwisolver's module as one file, so that its headers are compiled once.

#include <py/src/constraint.cpp>
#include <py/src/expression.cpp>
#include <py/src/kiwisolver.cpp>
#include <py/src/solver.cpp>
#include <py/src/strength.cpp>
#include <py/src/term.cpp>
#include <py/src/variable.cpp>
