"""Answers to interrupts: checked, claimed once, recorded, and expired."""
