from matplotlib import font_manager

print(sorted(font_manager.findSystemFonts()))
