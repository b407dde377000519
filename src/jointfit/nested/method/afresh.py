"""A run that begins again with other stages, for those whose W step is a whole schedule."""

from jointfit.nested.domains import domain_of
from jointfit.nested.failures import naming
from jointfit.nested.method.assembly import connect, fit_guides
from jointfit.nested.method.run import Run
from jointfit.nested.planner import Plan
from jointfit.nested.starts.supervised import first_step


def restarted(run: Run, plan: Plan) -> Run:
    """Return a run of `plan` on the same rows, with every layer at its own start."""
    twin, settings = Run(run.start, plan, run.settings, run.rows.fork()), run.settings
    for k, (layer, link) in enumerate(zip(plan.chain.layers, plan.links, strict=True)):
        stage, width = layer.stage, layer.stage._width or run.layers[k].width
        with naming(layer.step.name):
            context, fit = stage._seeded(settings.context), twin.prepare(k, stage)
            fit = first_step(fit, twin.rows, twin.inputs(k), settings.task, width, context)
        fit = fit.with_activation(link.activation is None).widened(twin.rows)
        twin.rows.store(k, fit.outputs)
        if domain_of(stage).is_free:
            twin.normalise(k)
        connect(twin, k, layer, fit.with_curvature(plan.pace.curvature))
    fit_guides(twin)
    return twin
