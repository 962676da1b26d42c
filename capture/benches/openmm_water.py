"""Prints the milliseconds of OpenMM's set-up and then of N steps, of PME on a 3 nm box of water."""

import sys
import time

from openmm import Context, LangevinMiddleIntegrator, Platform, Vec3, app, unit

steps = int(sys.argv[1])
field = app.ForceField("tip3p.xml")
box = app.Modeller(app.Topology(), [])
box.addSolvent(field, boxSize=Vec3(3, 3, 3) * unit.nanometer)
system = field.createSystem(box.topology, nonbondedMethod=app.PME, constraints=app.HBonds)
integrator = LangevinMiddleIntegrator(300, 1, 0.002)

start = time.perf_counter()
context = Context(system, integrator, Platform.getPlatformByName("OpenCL"))
context.setPositions(box.positions)
integrator.step(min(steps, 100))
context.getState(getEnergy=True)
ready = time.perf_counter()
integrator.step(steps)
context.getState(getEnergy=True)
print(round((ready - start) * 1000))
print(round((time.perf_counter() - ready) * 1000))
