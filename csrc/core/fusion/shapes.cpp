#include "core/fusion/shapes.h"

#include "core/fusion/lowering.h"

namespace thops::fuse {
namespace {

Sources shaped(Shaping shaping, const Sources& arguments, const Syntax& syntax) {
  switch (shaping) {
    case Shaping::Reduced:
    case Shaping::Unsqueezed:
      return {{}, arguments.all(), {}};
    case Shaping::Squeezed:
      return {{}, {}, arguments.all()};
    case Shaping::Whole:
      return {OperandSet().set() >> (kMaxOperands - syntax.parameters.size()), {}, {}};
    default:
      return arguments;
  }
}

}  // namespace

ShapeSources shape_sources(const Syntax& syntax) {
  ShapeSources found;
  std::vector<Sources> of_terms;
  for (const Term& term : syntax.terms) {
    Sources sources;
    if (term.parameter >= 0) sources.plain.set(term.parameter);
    if (const Function* function = term.function) {
      for (int i = 0; i < function->shaping_arguments(); ++i) {
        const Sources& argument = of_terms[term.arguments[i]];
        sources = {sources.plain | argument.plain, sources.reduced | argument.reduced,
                   sources.squeezed | argument.squeezed};
      }
      const Sources& first = of_terms[term.arguments[0]];
      if (function->name == "assign" && sources != first)
        found.assignments.push_back({first, sources, term.offset});
      if (function->shaping >= Shaping::Along) {
        found.uses.push_back(
            {&term, first, function->arity == 2 ? of_terms[term.arguments[1]] : Sources()});
      }
      sources = shaped(function->shaping, sources, syntax);
    }
    of_terms.push_back(sources);
  }
  for (const int result : syntax.results) found.results.push_back(of_terms[result]);
  return found;
}

}  // namespace thops::fuse
