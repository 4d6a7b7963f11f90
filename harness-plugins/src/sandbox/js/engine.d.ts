// What QuickJS has beyond the language itself.

declare const performance: { now(): number };
