"""Floating point: integrates a damped, driven spring by the midpoint rule."""


def swing(steps: int) -> float:
    place, speed, step, energy = 1.0, 0.0, 0.0001, 0.0
    for tick in range(steps):
        push = 0.5 if tick % 40_000 < 20_000 else -0.5
        half_place = place + speed * step / 2
        half_speed = speed + (push - place - 0.1 * speed) * step / 2
        place += half_speed * step
        speed += (push - half_place - 0.1 * half_speed) * step
        energy += (place * place + speed * speed) * step
    return energy


print(round(swing(450_000) * 1000))
# Prints 30270
