"""Score minitorch on the test databases that ship inside the torch wheel.

    python -m parity_tests.torchdb ops|modules|optims [options]

Every sample runs in torch on the CPU (the oracle) and in the subject, which is reached
only through its public API and is never handed a torch object. An entry passes if every
sample does. The last line printed is the figure.

By default the entries are those whose names the subject offers. With --names they are
those listed, and one that the subject lacks counts against it as "missing";
core_names.txt, in this folder, lists what everyday training code uses.

Needs expecttest, and SIGALRM (so not Windows). Written against the databases of torch 2.13.
"""
